// Combines one value from each thread of the block, and gives them all the result.
template <unsigned THREADS, class Combine>
__device__ float block_reduce(float value, Combine combine) {
  constexpr unsigned WARPS = THREADS / ks::WARP_SIZE;
  __shared__ float of_warp[WARPS];

  for (unsigned distance = ks::WARP_SIZE / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(ks::WHOLE_WARP, value, distance));
  }
  if (threadIdx.x % ks::WARP_SIZE == 0) of_warp[threadIdx.x / ks::WARP_SIZE] = value;
  __syncthreads();

  value = of_warp[0];
  for (unsigned warp = 1; warp < WARPS; ++warp) value = combine(value, of_warp[warp]);
  __syncthreads();
  return value;
}

// One block for each row.
template <class T, unsigned THREADS>
__device__ void softmax(const T* x, T* y, unsigned width) {
  static_assert(THREADS % ks::WARP_SIZE == 0);
  x += ks::u64(blockIdx.x) * width;
  y += ks::u64(blockIdx.x) * width;

  float peak = -ks::real::infinity<float>();
  for (unsigned at = threadIdx.x; at < width; at += THREADS) peak = fmaxf(peak, float(x[at]));
  peak = block_reduce<THREADS>(peak, [](float a, float b) { return fmaxf(a, b); });

  float sum = 0;
  for (unsigned at = threadIdx.x; at < width; at += THREADS) sum += expf(float(x[at]) - peak);
  sum = block_reduce<THREADS>(sum, [](float a, float b) { return a + b; });

  for (unsigned at = threadIdx.x; at < width; at += THREADS) y[at] = T(expf(float(x[at]) - peak) / sum);
}
