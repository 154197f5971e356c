#pragma once
#include <limits.h>

namespace tunefleet_stddef {
typedef decltype(nullptr) nullptr_t;
struct alignas(16) max_align_t { char bytes[32]; };
#if __cplusplus >= 201703L
enum class byte : unsigned char {};
#endif
}

using namespace tunefleet_stddef;
namespace std {
using namespace tunefleet_stddef;
using ::ptrdiff_t;
using ::size_t;
}
