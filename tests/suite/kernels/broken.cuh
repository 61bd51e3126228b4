__device__ void broken(int* x) {
  x[0] = 1;
  x[1] = undeclared;  // the bad line
}
