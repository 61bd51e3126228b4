__device__ void store(float* values, long long position, float value) { values[position] = value; }
