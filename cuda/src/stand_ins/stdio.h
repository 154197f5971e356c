// NVRTC declares printf itself.
#include <stddef.h>
