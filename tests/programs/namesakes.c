// With -DLIBRARY, functions that only share their names with the C library's. Without, their user.
double accept(double energy, double temperature);
long connect(long a, long b, long c, long d, long e, long f, long g, long h);
int printf(const char* format, ...);

#ifdef LIBRARY
double accept(double energy, double temperature) { return energy / temperature; }
long connect(long a, long b, long c, long d, long e, long f, long g, long h) {
  return a + b + c + d + e + f + 100 * g + 1000 * h;
}
#else
int main(void) {
  for (int i = 0; i < 2; ++i) printf("%g %ld\n", accept(3, 2), connect(1, 2, 3, 4, 5, 6, 7, 8));
}
#endif
