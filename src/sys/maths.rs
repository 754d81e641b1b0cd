//! The two functions that dependencies, SQLite among them, want from the system's maths library.
//! With them here that library is not loaded at every start. If a third is ever wanted, it is
//! loaded again and nothing else changes.

#![allow(unsafe_code)]

// SAFETY: it has the signature and the meaning of the C function that it stands in for.
#[unsafe(no_mangle)]
extern "C" fn log(x: f64) -> f64 {
    libm::log(x)
}

// SAFETY: as above.
#[unsafe(no_mangle)]
extern "C" fn pow(x: f64, y: f64) -> f64 {
    libm::pow(x, y)
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    #[test]
    fn whole_powers_are_exact_and_a_logarithm_undoes_one() {
        assert_eq!(black_box(10f64).powf(black_box(15.0)), 1e15);
        assert_eq!(black_box(1024f64).powf(black_box(3.0)), 1_073_741_824.0);
        assert!((black_box(1e6f64).ln() / black_box(1e3f64).ln() - 2.0).abs() < 1e-15);
    }
}
