#include <stdlib.h>

void smooth(float* next, const float* now, int width, int height) {
    for (int y = 1; y < height - 1; y++)
        for (int x = 1; x < width - 1; x++) {
            double sum = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++)
                    if (abs(dx) + abs(dy) <= 1) sum += now[(y + dy) * width + x + dx];
            next[y * width + x] = sum / 5;
        }
}
