__global__ void extern_shared(float* x) {
  extern __shared__ float dynamic[];
  x[0] = dynamic[0];
}
