//! The dense algebra of features × features matrices.

use mdp_core::{Error, Result};
use nalgebra::{DMatrix, DVector};

pub(super) type Matrix = DMatrix<f64>;

/// A pivot below this share of the largest counts as zero, once the features are scaled alike.
const NEGLIGIBLE: f64 = 1e-11;

pub(super) struct Solved {
    /// The solution of least norm, to as many of the equations as are independent.
    pub(super) solution: Vec<f64>,
    /// Whether it solves the others too.
    pub(super) consistent: bool,
    /// A basis of the null space.
    pub(super) null_space: Vec<Vec<f64>>,
}

/// Solves A w = b. `squared_sizes` has each feature's squared norm, so that its units do not decide the rank.
pub(super) fn solve(a: &Matrix, b: &[f64], squared_sizes: &[f64]) -> Result<Solved> {
    if !a.iter().chain(b).all(|entry| entry.is_finite()) {
        return Err(Error::Overflow);
    }
    let scale = DVector::from_iterator(
        b.len(),
        squared_sizes.iter().map(|&size| if size > 0.0 { size.sqrt().recip() } else { 1.0 }),
    );
    let scaled =
        Matrix::from_fn(b.len(), b.len(), |row, column| a[(row, column)] * scale[row] * scale[column]);
    let b = DVector::from_column_slice(b).component_mul(&scale);
    // Complete pivoting reveals the rank. nalgebra's SVD is inaccurate for singular matrices.
    let factors = scaled.clone().full_piv_lu();
    let (upper, count) = (factors.u(), b.len());
    let cut = NEGLIGIBLE * upper[(0, 0)].abs().max(1e-3);
    let rank = (0..count).take_while(|&i| upper[(i, i)].abs() > cut).count();
    // Solves for the independent unknowns, given the others.
    let completed = |mut x: DVector<f64>| {
        upper.view((0, 0), (rank, rank)).solve_upper_triangular_mut(&mut x.rows_mut(0, rank));
        factors.q().inv_permute_rows(&mut x);
        x
    };
    let mut reduced = b.clone();
    factors.p().permute_rows(&mut reduced);
    factors.l().solve_lower_triangular_with_diag_mut(&mut reduced, 1.0);
    reduced.rows_mut(rank, count - rank).fill(0.0);
    let found = completed(reduced);
    let consistent = (&scaled * &found - &b).norm() <= 1e-7 * b.norm() + 10.0 * cut * found.norm();
    let direction = |free: usize| {
        let entry = |i: usize, _| if i < rank { -upper[(i, free)] } else { f64::from(i == free) };
        completed(DVector::from_fn(count, entry)).normalize().component_mul(&scale)
    };
    let null: Vec<DVector<f64>> = (rank..count).map(direction).collect();
    let mut solution = found.component_mul(&scale);
    if !null.is_empty() {
        let basis = Matrix::from_columns(&null).qr().q();
        solution -= &basis * (basis.transpose() * &solution);
    }
    let listed = |vector: &DVector<f64>| vector.iter().copied().collect();
    Ok(Solved { solution: listed(&solution), consistent, null_space: null.iter().map(listed).collect() })
}

/// The least real part among the eigenvalues, leaving out the `zeros` that are nearest to 0.
pub(super) fn least_real_part(a: &Matrix, zeros: usize) -> Result<f64> {
    // The shift keeps zero eigenvalues from stalling the iteration's test for convergence.
    let shift = a.norm();
    if shift == 0.0 {
        return Ok(0.0);
    }
    let shifted = a + Matrix::identity(a.nrows(), a.nrows()) * shift;
    let schur = shifted
        .try_schur(4.0 * f64::EPSILON, 1000 * a.nrows())
        .ok_or(Error::NotConverged { what: "the eigenvalues of the expected update" })?;
    let mut eigenvalues: Vec<(f64, f64)> =
        schur.complex_eigenvalues().iter().map(|z| (z.re - shift, z.im)).collect();
    eigenvalues.sort_by(|a, b| a.0.hypot(a.1).total_cmp(&b.0.hypot(b.1)));
    Ok(eigenvalues[zeros..].iter().map(|z| z.0).reduce(f64::min).unwrap_or(0.0))
}

/// Whether A + Aᵀ is positive definite, which puts every eigenvalue's real part above 0 however small it is.
pub(super) fn is_positive_definite(a: &Matrix) -> bool {
    (a + a.transpose()).cholesky().is_some()
}
