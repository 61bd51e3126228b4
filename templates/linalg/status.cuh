// An item's status: its kind in the low byte, and any position above that. src/linalg/status.rs reads it.
#pragma once

#include "prelude/core.cuh"

namespace ks::linalg {

constexpr i32 OK = 0, NOT_FINITE = 1, NOT_CONVERGED = 2, SINGULAR = 3, NOT_POSITIVE_DEFINITE = 4;

// `step` counts from 0, and the position from 1.
constexpr i32 failure_at(i32 kind, i32 step) { return (step + 1) << 8 | kind; }

}  // namespace ks::linalg
