// The winding number, which for a polygon that does not cross itself is 0 just outside.
void count_crossings(int* inside, const int (*points)[2], int n, const int (*polygon)[2]) {
    for (int i = 0; i < n; i++) {
        const int x = points[i][0], y = points[i][1];
        int winding = 0;
        for (int k = 0; k < CORNERS; k++) {
            const int *from = polygon[k], *to = polygon[(k + 1) % CORNERS];
            const int side = (to[0] - from[0]) * (y - from[1]) - (x - from[0]) * (to[1] - from[1]);
            winding += (from[1] <= y && y < to[1] && side > 0) - (to[1] <= y && y < from[1] && side < 0);
        }
        inside[i] = winding != 0;
    }
}
