// NVRTC declares assert itself.
#include <stddef.h>
