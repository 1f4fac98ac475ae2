//! The Cholesky factor of a covariance matrix.

/// A lower triangular `L` for which `L Lᵀ` is the covariance, packed row by row.
#[derive(Clone)]
pub(super) struct Cholesky {
    pub packed: Vec<f64>,
    size: usize,
}

/// How many entries a lower triangle has, which is also where the next row starts.
pub(super) fn triangle(size: usize) -> usize {
    size * (size + 1) / 2
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Cholesky {
    /// Factors the matrix with this lower triangle, unless it is not positive definite.
    pub fn of(mut packed: Vec<f64>, size: usize) -> Option<Self> {
        for i in 0..size {
            let (above, rest) = packed.split_at_mut(triangle(i));
            let row = &mut rest[..=i];
            for j in 0..i {
                let other = &above[triangle(j)..];
                row[j] = (row[j] - dot(&row[..j], other)) / other[j];
            }
            let pivot = row[i] - dot(&row[..i], &row[..i]);
            if !(pivot > 0.0 && pivot.is_finite()) {
                return None;
            }
            row[i] = pivot.sqrt();
        }
        Some(Self { packed, size })
    }

    /// A factor that was worked out before.
    pub fn restored(packed: Vec<f64>, size: usize) -> Option<Self> {
        (packed.len() == triangle(size)).then_some(Self { packed, size })
    }

    fn row(&self, i: usize) -> &[f64] {
        &self.packed[triangle(i)..][..=i]
    }

    /// The logarithm of the determinant of `L`.
    pub fn log_determinant(&self) -> f64 {
        (0..self.size).map(|i| self.row(i)[i].ln()).sum()
    }

    /// Adds `L z` to `x`.
    pub fn add_product(&self, z: &[f64], x: &mut [f64]) {
        for (i, x) in x.iter_mut().enumerate() {
            *x += dot(self.row(i), z);
        }
    }

    /// Multiplies `offset` by the inverse of `L`.
    pub fn whiten(&self, offset: &mut [f64]) {
        for i in 0..self.size {
            let row = self.row(i);
            offset[i] = (offset[i] - dot(&offset[..i], row)) / row[i];
        }
    }

    /// The squared Mahalanobis length of `offset`, which it overwrites.
    pub fn squared_length(&self, offset: &mut [f64]) -> f64 {
        self.whiten(offset);
        dot(offset, offset)
    }
}
