// Spins in, and calls back through, generated code with no unwind table and junk in the frame
// pointer. Guards against: following a wild pointer, or dropping samples whose stack cannot be
// completed.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: root=any share=40 under=callback:40,after_jit:20
#include "case.h"

// clang-format off
static const unsigned char call_code[] = {
    0x55,                          // push %rbp
    0xbd, 0x30, 0x12, 0x00, 0x00,  // mov $0x1230, %ebp
    0xff, 0xd7,                    // call *%rdi
    0x5d,                          // pop %rbp
    0xc3,                          // ret
};
static const unsigned char spin_code[] = {
    0x55,                          // push %rbp
    0x48, 0x89, 0xfd,              // mov %rdi, %rbp
    0x48, 0xff, 0xcd,              // 1: dec %rbp
    0x75, 0xfb,                    // jnz 1b
    0x5d,                          // pop %rbp
    0xc3,                          // ret
};
// clang-format on

PHASE(after_jit)

FRAME static void callback(void) {
  churn_heap(100);
  burn(0.025);
}

int main(void) {
#ifndef __x86_64__
  return STATUS_UNSUPPORTED;
#endif
  for (int i = 0; i < 10; i++) {
    void (*call)(void (*)(void)) = executable_copy(call_code, sizeof call_code);
    void (*spin)(long) = executable_copy(spin_code, sizeof spin_code);
    call(callback);
    const double end = thread_cpu_seconds() + 0.01;
    while (thread_cpu_seconds() < end) spin(200000);
    munmap(call, sizeof call_code);
    munmap(spin, sizeof spin_code);
  }
  after_jit(0.15);
  puts("generated code ran");
  return 0;
}
