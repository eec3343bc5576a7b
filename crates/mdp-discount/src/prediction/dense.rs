//! The dense algebra of features × features matrices.

use mdp_core::{Error, Result};
use nalgebra::{DMatrix, DVector};

pub(super) type Matrix = DMatrix<f64>;

/// A singular value below this share of the largest counts as zero, once the features are scaled alike.
const NEGLIGIBLE: f64 = 1e-11;

const NO_CONVERGENCE: Error = Error::NotCertified { bound: f64::INFINITY, tolerance: NEGLIGIBLE };

pub(super) struct Solved {
    /// The solution of least norm, if there is any.
    pub(super) solution: Option<Vec<f64>>,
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
    let svd = scaled.clone().try_svd(true, true, f64::EPSILON, 1000 * b.len()).ok_or(NO_CONVERGENCE)?;
    let cut = NEGLIGIBLE * svd.singular_values.max().max(1e-3);
    let (found, directions) =
        (svd.solve(&b, cut).map_err(|_| NO_CONVERGENCE)?, svd.v_t.as_ref().ok_or(NO_CONVERGENCE)?);
    let consistent = (&scaled * &found - &b).norm() <= 1e-7 * b.norm() + 10.0 * cut * found.norm();
    let null: Vec<DVector<f64>> = (0..b.len())
        .filter(|&i| svd.singular_values[i] <= cut)
        .map(|i| directions.row(i).transpose().component_mul(&scale))
        .collect();
    let mut solution = found.component_mul(&scale);
    if !null.is_empty() {
        let basis = Matrix::from_columns(&null).qr().q();
        solution -= &basis * (basis.transpose() * &solution);
    }
    let listed = |vector: &DVector<f64>| vector.iter().copied().collect();
    Ok(Solved {
        solution: consistent.then(|| listed(&solution)),
        null_space: null.iter().map(listed).collect(),
    })
}

/// The least real part among the eigenvalues, leaving out the `zeros` that are nearest to 0.
pub(super) fn least_real_part(a: &Matrix, zeros: usize) -> Result<f64> {
    // The shift keeps zero eigenvalues from stalling the iteration's test for convergence.
    let shift = a.norm();
    if shift == 0.0 {
        return Ok(0.0);
    }
    let shifted = a + Matrix::identity(a.nrows(), a.nrows()) * shift;
    let schur = shifted.try_schur(4.0 * f64::EPSILON, 1000 * a.nrows()).ok_or(NO_CONVERGENCE)?;
    let mut eigenvalues: Vec<(f64, f64)> =
        schur.complex_eigenvalues().iter().map(|z| (z.re - shift, z.im)).collect();
    eigenvalues.sort_by(|a, b| a.0.hypot(a.1).total_cmp(&b.0.hypot(b.1)));
    Ok(eigenvalues[zeros..].iter().map(|z| z.0).reduce(f64::min).unwrap_or(0.0))
}

/// Whether A + Aᵀ is positive definite, which puts every eigenvalue's real part above 0 however small it is.
pub(super) fn is_positive_definite(a: &Matrix) -> bool {
    (a + a.transpose()).cholesky().is_some()
}
