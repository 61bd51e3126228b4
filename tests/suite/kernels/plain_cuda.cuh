// A kernel as it is written for nvcc.

extern "C" __global__ void plain_cuda(float* __restrict__ x) {
  static __shared__ float3 held[2];
  static_assert(sizeof(sqrt(1.0f)) == 4 && sizeof(pow(2.0f, 2.0f)) == 4 && sizeof(sqrt(1.0)) == 8);
  static_assert(alignof(uchar4) == 4 && alignof(float3) == 4 && alignof(double2) == 16);
  held[threadIdx.x] = make_float3(sqrt(x[threadIdx.x]), __saturatef(7), 10);
  __syncthreads();
  const float3 other = held[1 - threadIdx.x];
  x[threadIdx.x] = __fmaf_rn(other.x, other.z, other.y);
}
