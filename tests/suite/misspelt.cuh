// It is beside the test, so that its path is its bare name.
__device__ void misspelt(int* x) { x[0] = treadIdx.x; }
