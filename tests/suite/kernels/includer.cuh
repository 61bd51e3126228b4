#include "broken.cuh"

__device__ void includer(int* x) { broken(x); }
