// NVRTC declares malloc, free and abs itself.
#include <stddef.h>
