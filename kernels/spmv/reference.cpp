#include <functional>
#include <numeric>

void multiply(double* y, const int* starts, const int* columns, const double* values, const double* x, int rows) {
    const auto term = [x](double value, int column) { return value * x[column]; };
    for (int row = 0; row < rows; row++)
        y[row] = std::inner_product(values + starts[row], values + starts[row + 1], columns + starts[row], 0.0,
                                    std::plus<double>(), term);
}
