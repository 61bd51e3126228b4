// The whole prelude, for kernels written by hand.
#pragma once

#include "prelude/block.cuh"
#include "prelude/scalars.cuh"
#include "prelude/vector.cuh"
