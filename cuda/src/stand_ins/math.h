#pragma once
#define M_PI 3.14159265358979323846

// NVRTC declares the functions, with their overloads, in the global namespace.
#define TUNEFLEET_USE(name) using ::name; using ::name##f;
namespace std {
using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit;
TUNEFLEET_USE(acos) TUNEFLEET_USE(acosh) TUNEFLEET_USE(asin) TUNEFLEET_USE(asinh) TUNEFLEET_USE(atan)
TUNEFLEET_USE(atan2) TUNEFLEET_USE(atanh) TUNEFLEET_USE(cbrt) TUNEFLEET_USE(ceil) TUNEFLEET_USE(copysign)
TUNEFLEET_USE(cos) TUNEFLEET_USE(cosh) TUNEFLEET_USE(erf) TUNEFLEET_USE(erfc) TUNEFLEET_USE(exp)
TUNEFLEET_USE(exp2) TUNEFLEET_USE(expm1) TUNEFLEET_USE(fabs) TUNEFLEET_USE(fdim) TUNEFLEET_USE(floor)
TUNEFLEET_USE(fma) TUNEFLEET_USE(fmax) TUNEFLEET_USE(fmin) TUNEFLEET_USE(fmod) TUNEFLEET_USE(frexp)
TUNEFLEET_USE(hypot) TUNEFLEET_USE(ilogb) TUNEFLEET_USE(ldexp) TUNEFLEET_USE(lgamma)
TUNEFLEET_USE(llrint) TUNEFLEET_USE(llround) TUNEFLEET_USE(log) TUNEFLEET_USE(log10) TUNEFLEET_USE(log1p)
TUNEFLEET_USE(log2) TUNEFLEET_USE(logb) TUNEFLEET_USE(lrint) TUNEFLEET_USE(lround) TUNEFLEET_USE(modf)
TUNEFLEET_USE(nearbyint) TUNEFLEET_USE(nextafter) TUNEFLEET_USE(pow) TUNEFLEET_USE(remainder)
TUNEFLEET_USE(rint) TUNEFLEET_USE(round) TUNEFLEET_USE(scalbln) TUNEFLEET_USE(scalbn) TUNEFLEET_USE(sin)
TUNEFLEET_USE(sinh) TUNEFLEET_USE(sqrt) TUNEFLEET_USE(tan) TUNEFLEET_USE(tanh) TUNEFLEET_USE(tgamma)
TUNEFLEET_USE(trunc)
}
#undef TUNEFLEET_USE
