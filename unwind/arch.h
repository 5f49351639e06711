// Register numbers and calling conventions of the machine that this is compiled for.
#pragma once

#if defined(__x86_64__)
#include "unwind/x86_64/arch.h"
#elif defined(__aarch64__)
#include "unwind/aarch64/arch.h"
#endif
