//! Half-precision floats, which are widened as they are read.

/// A half-precision format. Both are stored as `u16`, and widen exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Half {
    /// IEEE 754's.
    Float16,
    /// The upper half of a float32.
    BFloat16,
}

/// Has no branch, and no arithmetic on subnormals, which some processors make slow.
#[inline(always)]
pub(super) fn from_float16(bits: u16) -> f32 {
    const BIAS: u32 = (127 - 15) << 23;
    const SMALLEST_NORMAL: u32 = BIAS + (1 << 23);
    let (sign, size) = (
        u32::from(bits & 0x8000) << 16,
        u32::from(bits & 0x7fff) << 13,
    );
    let subnormal = f32::from_bits(size + SMALLEST_NORMAL) - f32::from_bits(SMALLEST_NORMAL);
    let normal = size + if size >= 31 << 23 { 2 * BIAS } else { BIAS };
    f32::from_bits(
        sign | if size < 1 << 23 {
            subnormal.to_bits()
        } else {
            normal
        },
    )
}

#[inline(always)]
pub(super) fn from_bfloat16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_float16_widens_exactly() {
        for bits in 0..=u16::MAX {
            let (exponent, fraction) = (i32::from(bits >> 10 & 31), f32::from(bits & 1023));
            let size = match exponent {
                0 => fraction * 2f32.powi(-24),
                31 if fraction == 0.0 => f32::INFINITY,
                31 => f32::NAN,
                _ => (1024.0 + fraction) * 2f32.powi(exponent - 25),
            };
            let (expected, found) = (
                if bits >> 15 == 1 { -size } else { size },
                from_float16(bits),
            );
            assert!(found.to_bits() == expected.to_bits() || found.is_nan() && size.is_nan());
        }
    }
}
