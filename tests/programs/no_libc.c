// A program without the C library. It ends with status 5 after 0.2 s of CPU time.
#include <sys/syscall.h>
#include <time.h>

static inline long call(long number, long first, long second) {
#ifdef __x86_64__
  __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second) : "rcx", "r11", "memory");
  return number;
#else
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = first;
  register long x1 __asm__("x1") = second;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1) : "memory");
  return x0;
#endif
}

__attribute__((noipa)) static void spin(void) {
  for (volatile int i = 0; i < 1000000; i++) continue;
}

__attribute__((noipa)) static void work(void) {
  for (struct timespec used = {0, 0}; used.tv_sec == 0 && used.tv_nsec < 200000000;) {
    spin();
    call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (long)&used);
  }
}

#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {
  work();
  call(SYS_exit_group, 5, 0);
}
