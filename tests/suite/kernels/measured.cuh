// Kernels whose figures are known. They are inspected and never run.

__device__ void staged(const float* x, const unsigned short* order, float* y) {
  __shared__ float4 held[64];
  held[threadIdx.x] = reinterpret_cast<const float4*>(x)[threadIdx.x];  // the wide load
  __syncthreads();
  const float4 chosen = held[order[threadIdx.x]];
  reinterpret_cast<float2*>(y)[threadIdx.x] = make_float2(chosen.x + chosen.y, chosen.z + chosen.w);
}

// It keeps more values alive than a thread has registers.
__device__ void spilling(float* values) {
  volatile float* x = values;
  float held[300];
  KS_UNROLL
  for (int at = 0; at < 300; ++at) held[at] = x[at];
  KS_UNROLL
  for (int at = 0; at < 300; ++at) x[at] = held[299 - at];
}

__device__ void multiply(unsigned* x) {
  asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%0, %1};"
      : "+r"(x[0]), "+r"(x[1])
      : "r"(x[2]), "r"(x[3]), "r"(x[4]));
}
