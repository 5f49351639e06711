// Times stdio where it reaches the kernel.
//
// glibc's streams make their system calls past every exported `read` and `write`, but always
// through a table of functions. With hooks in those tables the bytes are the kernel's, no function
// of stdio is missed, and one that only works on the buffer costs nothing more.
#pragma once

namespace stallprof::sampler {

// Called once, at start-up. Changes nothing in a C library whose tables it does not recognise.
void HookStdio();

}  // namespace stallprof::sampler
