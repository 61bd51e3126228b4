// A kernel for each thing that `kernel!` promises.

template <class T, unsigned TIMES, bool NEGATE>
__device__ void scale(const T* x, T* y, unsigned count) {
  const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < count) y[at] = T(ks::widen(x[at]) * (NEGATE ? -int(TIMES) : int(TIMES)));
}

// Each thread writes its six coordinates as the digits of one number.
__device__ void coordinates(unsigned* out) {
  const unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] =
      1000 * (100 * blockIdx.z + 10 * blockIdx.y + blockIdx.x) + 100 * threadIdx.z + 10 * threadIdx.y +
      threadIdx.x;
}

__device__ void reverse(int* x, unsigned count) {
  int* held = ks::dynamic_shared<int>();
  for (unsigned at = threadIdx.x; at < count; at += blockDim.x) held[at] = x[at];
  __syncthreads();
  for (unsigned at = threadIdx.x; at < count; at += blockDim.x) x[at] = held[count - 1 - at];
}

__device__ void shuffles(int* out) {
  const int own = threadIdx.x;
  out += 8 * own;
  out[0] = __shfl_sync(ks::WHOLE_WARP, own, 3, 8);
  out[1] = __shfl_up_sync(ks::WHOLE_WARP, own, 2);
  out[2] = __shfl_down_sync(ks::WHOLE_WARP, own, 2);
  out[3] = __shfl_xor_sync(ks::WHOLE_WARP, own, 5);
  out[4] = __ballot_sync(ks::WHOLE_WARP, own % 16 == 1);
  out[5] = ks::warp_reduce(own, [](int a, int b) { return a + b; });
  out[6] = __any_sync(ks::WHOLE_WARP, own == 40);
  out[7] = __syncthreads_count(own < 50);
}

// Counts the threads' numbers by their last two bits, in shared memory first.
__device__ void tally(unsigned* counts, float* total, int* greatest) {
  __shared__ unsigned own_counts[4];
  const int number = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x < 4) own_counts[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&own_counts[number % 4], 1u);
  __syncthreads();
  if (threadIdx.x < 4) atomicAdd(&counts[threadIdx.x], own_counts[threadIdx.x]);
  atomicAdd(total, 0.5f);
  atomicMax(greatest, number);
}

__device__ void echo(ks::u8 a, ks::f16 b, ks::i64 c, float d, bool e, ks::c64 f, ks::u64* bits) {
  bits[0] = a;
  bits[1] = ks::bit_cast<ks::u16>(b);
  bits[2] = c;
  bits[3] = __float_as_uint(d);
  bits[4] = e;
  memcpy(bits + 5, &f, sizeof(f));
}

// Each block reads the number of the next block of its cluster from that block's shared memory.
__device__ void neighbours(unsigned* out, unsigned cluster_size) {
  __shared__ unsigned number;
  number = blockIdx.x;
  ks::cluster_sync();
  out[blockIdx.x] = *ks::cluster_peer(&number, (ks::cluster_rank() + 1) % cluster_size);
  ks::cluster_sync();
}
