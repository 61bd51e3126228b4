// One mistake a kernel, made only by thread 5 of block 1. A comment marks the line that must be reported.

__device__ bool is_culprit() { return blockIdx.x == 1 && threadIdx.x == 5; }

__device__ void stray_read(const float* x, float* y, int at) {
  if (is_culprit()) y[0] = x[at];  // stray read
}

__device__ void stray_write(float* y, int at) {
  if (is_culprit()) y[at] = 1;  // stray write
}

__device__ void stray_atomic(float* y, int at) {
  if (is_culprit()) atomicAdd(y + at, 1.0f);  // stray atomic
}

__device__ void written_input(const float* x) {
  if (is_culprit()) const_cast<float*>(x)[0] = 1;  // written input
}

__device__ void past_static(float* y, int at) {
  __shared__ float first[8], second[8];
  if (is_culprit()) first[at] = second[0];  // past static
}

__device__ void past_dynamic(float* y, int at) {
  if (is_culprit()) ks::dynamic_shared<float>()[at] = 1;  // past dynamic
}

__device__ void vector_load(const float* x, float* y, int at) {
  if (is_culprit()) y[0] = ks::vector_at<4>(x + at)->lanes[0];  // vector load
}

__device__ void vector_store(float* y, int at) {
  if (is_culprit()) *reinterpret_cast<float4*>(y + at) = make_float4(1, 1, 1, 1);  // vector store
}

// Thread 5 reads what thread 0 wrote.
__device__ void read_after_write(float* y, bool waits) {
  __shared__ float value;
  if (threadIdx.x == 0) value = 1;  // first write
  if (waits) __syncthreads();
  if (is_culprit()) y[0] = value;  // racing read
}

// Thread 5 overwrites what thread 0 read.
__device__ void write_after_read(float* y, bool waits) {
  float* value = ks::dynamic_shared<float>();
  if (threadIdx.x == 0) y[blockIdx.x] = *value;
  if (waits) __syncwarp();
  if (is_culprit()) *value = 1;  // racing write
}

__device__ void early_return(float* y, bool skips) {
  if (skips && is_culprit()) return;
  __syncthreads();  // skipped barrier
}

__device__ void missed_shuffle(float* y, bool skips) {
  if (!(skips && is_culprit())) __shfl_xor_sync(ks::WHOLE_WARP, 1, 1);  // missed shuffle
  __syncthreads();
}

// It has no bug but that it reads an element which nobody wrote.
__device__ void unwritten_static(float* y) {
  __shared__ ks::c32 numbers[2];
  if (is_culprit()) numbers[0] = {1, 2};
  __syncthreads();
  if (threadIdx.x < 2) y[2 * blockIdx.x + threadIdx.x] = numbers[threadIdx.x].im;
}
