// Tries an adapter's built-ins against the prelude's own. It sets a word for each that is not exact.

fn fail(word: u32) {
    atomicStore(&memory0[p.failures_window.x / 4u + word], 1u);
}

// Any NaN stands for any other.
fn is_same(a: f32, b: f32) -> bool {
    return bitcast<u32>(a) == bitcast<u32>(b) || (is_nan_f32(a) && is_nan_f32(b));
}

// A thread takes the f16 of its own number, and the f32s about the tie that follows that.
fn run(group: u32) {
    let code = group * THREADS + thread;
    let half = from_bits_f16(code);
    var converts = is_same(unpack2x16float(code).x, half);
    let tie = bitcast<u32>(select(0.5 * (half + from_bits_f16(code + 1u)), half, !is_finite_f32(from_bits_f16(code + 1u))));
    for (var n = 0u; n < 4u; n++) {
        let tried = bitcast<f32>(select(tie + n - 1u, code << 16u, n == 3u));
        converts &= is_same(from_bits_f16(opaque(pack2x16float(vec2f(tried, 0.0)))), from_bits_f16(to_bits_f16(tried)));
    }
    if !converts {
        fail(0u);
    }

    // The square of 1 + 2^-12 rounds to 1 + 2^-11.
    let factor = keep_f32(1.0 + 0x1p-12f);
    if fma(factor, factor, -keep_f32(1.0 + 0x1p-11f)) == 0.0 {
        fail(1u);
    }
}
