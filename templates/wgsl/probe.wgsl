// Tries an adapter's built-ins against the prelude's own. It sets a word for each that is not exact.

fn fail(word: u32) {
    atomicStore(&memory0[p.failures_window.x / 4u + word], 1u);
}

// Any NaN stands for any other.
fn is_same(a: f32, b: f32) -> bool {
    return bitcast<u32>(a) == bitcast<u32>(b) || (is_nan_f32(a) && is_nan_f32(b));
}

// The f16 of this code, and the f32s about the tie that follows that.
fn converts_half(code: u32) -> bool {
    let half = from_bits_f16(code);
    var converts = is_same(unpack2x16float(code).x, half);
    let tie = bitcast<u32>(select(0.5 * (half + from_bits_f16(code + 1u)), half, !is_finite_f32(from_bits_f16(code + 1u))));
    for (var n = 0u; n < 4u; n++) {
        let tried = bitcast<f32>(select(tie + n - 1u, code << 16u, n == 3u));
        converts &= is_same(from_bits_f16(opaque(pack2x16float(vec2f(tried, 0.0)))), from_bits_f16(to_bits_f16(tried)));
    }
    return converts;
}

fn fuses_fma() -> bool {
    // The square of 1 + 2^-12 rounds to 1 + 2^-11.
    let factor = keep_f32(1.0 + 0x1p-12f);
    return fma(factor, factor, -keep_f32(1.0 + 0x1p-11f)) != 0.0;
}

// The codes are all the pairs of E5M2s, which have zeros, infinities and NaNs of both signs.
fn orders_pair(code: u32) -> bool {
    let a = from_bits_e5m2(code >> 8u);
    let b = from_bits_e5m2(code);
    return is_same(keep_f32(max(a, b)), max_by_bits_f32(a, b)) && is_same(keep_f32(min(a, b)), min_by_bits_f32(a, b));
}

// The f16 of this code, and an f32 close to it that has all its digits.
fn raises_two(code: u32) -> bool {
    const MOST_ULPS_APART = 2;
    var is_close = true;
    for (var n = 0u; n < 2u; n++) {
        let x = mul_f32(from_bits_f16(code), select(1.0, 1.0003141, n == 1u));
        let own = exp2_by_series_f32(x);
        let built_in = keep_f32(exp2(x));
        let are_near = is_normal(own) && abs(bitcast<i32>(own) - bitcast<i32>(built_in)) <= MOST_ULPS_APART;
        let both_vanish = max(bitcast<u32>(own), bitcast<u32>(built_in)) < LEADING_ONE;
        is_close &= are_near || both_vanish || is_same(own, built_in);
    }
    return is_close;
}

fn run(group: u32) {
    let code = group * THREADS + thread;
    // In the order of the overrides' list.
    let holds = array(converts_half(code), fuses_fma(), orders_pair(code), raises_two(code));
    for (var word = 0u; word < 4u; word++) {
        if !holds[word] {
            fail(word);
        }
    }
}
