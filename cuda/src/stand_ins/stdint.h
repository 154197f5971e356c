#pragma once
#include <limits.h>

// The 64-bit types are `long long`, as in Kernel Launcher. Overloads and name expressions depend on it.
#define TUNEFLEET_INTEGERS(bits, base)                                               \
    typedef signed base int##bits##_t, int_least##bits##_t, int_fast##bits##_t;      \
    typedef unsigned base uint##bits##_t, uint_least##bits##_t, uint_fast##bits##_t;

namespace tunefleet_integers {
TUNEFLEET_INTEGERS(8, char)
TUNEFLEET_INTEGERS(16, short)
TUNEFLEET_INTEGERS(32, int)
TUNEFLEET_INTEGERS(64, long long)
typedef int64_t intmax_t;
typedef uint64_t uintmax_t;
typedef long intptr_t;
typedef unsigned long uintptr_t;
}
#undef TUNEFLEET_INTEGERS

using namespace tunefleet_integers;
namespace std { using namespace tunefleet_integers; }

#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define INTMAX_MIN LLONG_MIN
#define INTMAX_MAX LLONG_MAX
#define UINTMAX_MAX ULLONG_MAX
#define INTPTR_MIN LONG_MIN
#define INTPTR_MAX LONG_MAX
#define UINTPTR_MAX ULONG_MAX
#define PTRDIFF_MIN LONG_MIN
#define PTRDIFF_MAX LONG_MAX
#define SIZE_MAX ULONG_MAX
#define WCHAR_MIN INT_MIN
#define WCHAR_MAX INT_MAX
