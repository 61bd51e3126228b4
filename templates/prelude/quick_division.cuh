// On a GPU, a kernel that includes this divides f32s to within 2 ulp, and with no branch. An exact division
// has one, which keeps the compiler from interleaving it with its neighbours.
#pragma once
