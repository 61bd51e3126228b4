// Every dtype and its functions, for C++ written by hand.
#pragma once

#include "prelude/atomics.cuh"
#include "prelude/cast.cuh"
#include "prelude/complex.cuh"
#include "prelude/integer.cuh"
#include "prelude/narrow.cuh"
#include "prelude/real.cuh"

#ifdef __CUDACC_RTC__
#include "prelude/overloads.cuh"
#else
#include "prelude/host/extras.cuh"
#endif
