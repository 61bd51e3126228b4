//! Binary float formats by their definition, in arithmetic where kernsmith shifts bits.

use kernsmith::DType;

#[derive(Clone, Copy)]
pub struct Format {
    exponent_bits: u32,
    pub mantissa_bits: u32,
    has_infinity: bool,
}

impl Format {
    /// The format of a float, or of a complex number's parts.
    pub fn of(dtype: DType) -> Format {
        let (exponent_bits, mantissa_bits) = match dtype {
            DType::E4M3 => (4, 3),
            DType::E5M2 => (5, 2),
            DType::F16 => (5, 10),
            DType::BF16 => (8, 7),
            DType::F32 | DType::C32 => (8, 23),
            DType::F64 | DType::C64 => (11, 52),
            _ => panic!("{dtype} is not a float"),
        };
        Format { exponent_bits, mantissa_bits, has_infinity: dtype != DType::E4M3 }
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The code of the greatest finite value.
    pub fn last_code(self) -> u64 {
        self.sign_bit() - 1 - if self.has_infinity { 1 << self.mantissa_bits } else { 1 }
    }

    pub fn epsilon(self) -> f64 {
        libm::ldexp(1.0, -(self.mantissa_bits as i32))
    }

    /// The exponent of the least subnormal.
    fn least_place(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1)) - self.mantissa_bits as i32
    }

    /// The exponent of the last place of numbers the size of `x`.
    fn last_place(self, x: f64) -> i32 {
        libm::ilogb(x).saturating_sub(self.mantissa_bits as i32).max(self.least_place())
    }

    /// The value that a code without a sign would have if the exponent had no end.
    pub fn unbounded(self, code: u64) -> f64 {
        let binade = (code >> self.mantissa_bits).saturating_sub(1);
        libm::ldexp((code - (binade << self.mantissa_bits)) as f64, self.least_place() + binade as i32)
    }

    pub fn decode(self, code: u64) -> f64 {
        let magnitude = match code % self.sign_bit() {
            finite if finite <= self.last_code() => self.unbounded(finite),
            next if next == self.last_code() + 1 && self.has_infinity => f64::INFINITY,
            _ => f64::NAN,
        };
        if code & self.sign_bit() == 0 { magnitude } else { -magnitude }
    }

    /// The nearest code, ties to even. Formats of one byte saturate.
    pub fn encode(self, x: f64) -> u64 {
        let magnitude = if x.is_nan() {
            self.sign_bit() - 1
        } else if x.is_infinite() {
            self.last_code() + u64::from(self.has_infinity)
        } else {
            let place = self.last_place(x);
            let steps = libm::ldexp(x.abs(), -place).round_ties_even() as u64;
            let code = (((place - self.least_place()) as u64) << self.mantissa_bits) + steps;
            code.min(self.last_code() + u64::from(self.sign_bit() > 0x80))
        };
        magnitude + if x.is_sign_negative() { self.sign_bit() } else { 0 }
    }

    pub fn round(self, x: f64) -> f64 {
        self.decode(self.encode(x))
    }

    pub fn round_integer(self, n: i128) -> f64 {
        let step = 1i128 << n.abs().checked_ilog2().unwrap_or(0).saturating_sub(self.mantissa_bits);
        let below = n.div_euclid(step);
        let rest = n.rem_euclid(step);
        let goes_up = 2 * rest > step || (2 * rest == step && below % 2 != 0);
        self.round(((below + i128::from(goes_up)) * step) as f64)
    }

    /// Counts values from zero, so that neighbours differ by one.
    pub fn ordinal(self, x: f64) -> i128 {
        i128::from(self.encode(x.abs())) * if x < 0.0 { -1 } else { 1 }
    }
}
