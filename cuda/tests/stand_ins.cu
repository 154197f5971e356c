#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <algorithm>
#include <complex>
#include <iterator>
#include <limits>
#include <type_traits>
#include <utility>

#define HOLDS(...) static_assert(__VA_ARGS__, #__VA_ARGS__);
#define SAME(...) HOLDS(std::is_same<__VA_ARGS__>::value)

SAME(std::int64_t, long long)
SAME(uint8_t, unsigned char)
SAME(std::make_unsigned<long>::type, unsigned long)
SAME(std::make_signed<unsigned short>::type, short)
SAME(std::decay<const int (&)[3]>::type, const int*)
SAME(std::decay<const float&>::type, float)
SAME(std::remove_pointer<int* const>::type, int)
SAME(std::iterator_traits<const float*>::value_type, float)
SAME(decltype(std::sqrt(1.0f)), float)
HOLDS(std::is_integral<const char>::value && !std::is_integral<float>::value)
HOLDS(std::is_signed<float>::value && std::is_unsigned<size_t>::value && !std::is_signed<int*>::value)
HOLDS(std::is_function<int(int)>::value && !std::is_function<int>::value)
HOLDS(std::is_convertible<int, float>::value && !std::is_convertible<int*, float>::value)
HOLDS(std::is_lvalue_reference<int&>::value && std::is_rvalue_reference<int&&>::value)
HOLDS(std::numeric_limits<int>::min() == INT32_MIN && std::numeric_limits<short>::max() == 32767)
HOLDS(std::numeric_limits<uint64_t>::max() == UINT64_MAX && std::numeric_limits<int64_t>::digits10 == 18)
HOLDS(std::numeric_limits<float>::lowest() == -FLT_MAX && 1.0 + DBL_EPSILON > 1.0)
HOLDS(std::max(1, 2) == 2 && std::make_pair(1, 2).second == 2)
HOLDS(std::numeric_limits<float>::infinity() > FLT_MAX && INFINITY > FLT_MAX && -HUGE_VAL < -DBL_MAX)
HOLDS(std::conj(std::complex<float>(1, 2)) * std::complex<float>(1, 2) - 5.0f == std::complex<float>())
#if __cplusplus >= 201703L
HOLDS(std::is_same_v<int, int> && std::is_floating_point_v<double>)
#endif

__global__ void k(float* x) {
    assert(x != nullptr);
    std::complex<float> z(x[0], x[1]);
    z += z * z * 2.0f;
    z /= std::exp(z) + std::polar(1.0f, NAN) - std::sqrt(z) * std::abs(z) / std::log(z) + std::pow(z, 2.0f);
    x[0] = std::abs(z.real()) + std::pow(z.imag(), 2.0f) + std::sinf(M_PI) + std::move(x[2]);
    if (std::isnan(x[0])) printf("%f\n", std::numeric_limits<float>::infinity());
}
