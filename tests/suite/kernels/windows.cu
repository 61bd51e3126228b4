#include "offset.cuh"

#define TWICE(x) \
  (2 * /* a macro that goes on past a line ending that has a carriage return before its line feed ... */ (x))

template <class T>
__device__ void from_windows(T* x) {
  static_assert(sizeof(T) == 4);  // the bad line
  x[0] = TWICE(OFFSET);
}
