enable wgpu_f64;

alias Double = f64;
fn to_bits_f64(x: f64) -> vec2u { return vec2u(u32(bitcast<u64>(x)), u32(bitcast<u64>(x) >> 32u)); }
fn from_bits_f64(bits: vec2u) -> f64 { return bitcast<f64>(u64(bits.x) | (u64(bits.y) << 32u)); }
