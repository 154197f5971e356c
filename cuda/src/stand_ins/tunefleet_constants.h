// These are the only forms that every NVRTC takes as constant expressions.
#ifndef INFINITY
#define INFINITY (1.0f / 0.0f)
#define NAN (-(0.0f / 0.0f))
#define HUGE_VALF (1.0f / 0.0f)
#define HUGE_VAL (1.0 / 0.0)
#endif
