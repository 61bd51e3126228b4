// CUDA's built-in functions, on types that CUDA itself leaves out.

// Every thread works on one of each pair of neighbours, so that they share a word.
template <class T>
__device__ void count_atomically(T* cells) {
  const unsigned number = blockIdx.x * blockDim.x + threadIdx.x;
  cells += number % 2;
  atomicAdd(cells, 1);
  atomicSub(cells + 2, T(1));
  atomicMax(cells + 4, number / 2);
  atomicMin(cells + 6, number / 2 + 1);
  // Each adds the 0 that it finds, or the 1 that another has left.
  atomicAdd(cells + 10, atomicExch(cells + 8, 1));
  // One alone finds the 0.
  if (atomicCAS(cells + 12, 0, 7) == 0) atomicAdd(cells + 14, 1);
}

template <class T>
__device__ void set_bits_atomically(T* cells) {
  const T bit = T(1) << threadIdx.x % 7;
  atomicOr(cells, bit);
  atomicAnd(cells + 1, ~bit);
  atomicXor(cells + 2, bit);
}

__device__ void other_atomics(ks::c32* sum, float* nan, unsigned* counters) {
  atomicAdd(sum, ks::c32{1, -2});
  atomicCAS(nan, __int_as_float(0x7fc00000), 5.0f);
  atomicInc(counters, 9);
  atomicDec(counters + 1, 9);
}

// For a warp, and an `x` that holds the numbers from 0.
__device__ void mixed_types(const ks::bf16* x, double* out) {
  const ks::bf16 own = __ldg(x + threadIdx.x);
  const ks::bf16 third = __shfl_sync(ks::WHOLE_WARP, own, 3);
  const ks::c32 next = __shfl_down_sync(ks::WHOLE_WARP, ks::c32{own, -own}, 1);
  if (threadIdx.x > 0) return;
  static_assert(sizeof(sqrt(own)) == 4 && sizeof(fmax(1.0f, 2.0f)) == 4 && sizeof(fmax(1.0f, 2.0)) == 8);
  const int nine = third * third;
  out[0] = third;
  out[1] = next.im;
  out[2] = sqrt(nine);
  out[3] = pow(next.re + 1, 3.0);
  out[4] = min(nine, 1ll << 40);
  out[5] = max(0.5f, nine);
  out[6] = abs(ks::bf16(-2)) + abs(unsigned(nine));
  out[7] = isfinite(third) && !isnan(third);
  out[8] = (third > 0 ? ks::c32{third} : next).im;
}
