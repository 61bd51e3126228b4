// Every dtype and its functions, for C++ written by hand.
#pragma once

#include "prelude/cast.cuh"
#include "prelude/complex.cuh"
#include "prelude/integer.cuh"
#include "prelude/narrow.cuh"
#include "prelude/real.cuh"

#ifndef __CUDACC_RTC__
#include "prelude/host/extras.cuh"
#endif
