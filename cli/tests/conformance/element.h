// What the kernels of all languages do for element i. The numbers are positions in the test's BEHAVIOURS.
float added = step[i];
#if BEHAVIOUR == 1
#error this configuration does not compile
#elif BEHAVIOUR == 3
if (i == 77) added += 100;
#elif BEHAVIOUR == 4
step[i] = 0;
#elif BEHAVIOUR == 5
if (i == 0) total[n + 3] = 1;
#elif BEHAVIOUR == 6
total[i + ((long)n << 32)] = 1;
#elif BEHAVIOUR == 7
HANG;
#elif BEHAVIOUR == 9
for (int round = 0; round < 4 * n; round++) added *= one;
#endif
#if BEHAVIOUR != 2
total[i] += added;
#endif
