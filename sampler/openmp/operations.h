// The waits of OpenMP, under the same names whichever runtime tells of them.
#pragma once

#include "recording/call_records.h"

namespace stallprof::sampler::omp {

using recording::CallKind;
using recording::Operation;

inline constexpr Operation kBarrier{CallKind::kOpenMpBarrier, {"omp barrier"}};
inline constexpr Operation kCritical{CallKind::kOpenMpCritical, {"omp critical"}};
inline constexpr Operation kEndCritical{CallKind::kOpenMpCritical, {"omp end critical"}};
inline constexpr Operation kAtomic{CallKind::kOpenMpCritical, {"omp atomic"}};
inline constexpr Operation kEndAtomic{CallKind::kOpenMpCritical, {"omp end atomic"}};
inline constexpr Operation kSetLock{CallKind::kOpenMpLock, {"omp_set_lock"}};
inline constexpr Operation kUnsetLock{CallKind::kOpenMpLock, {"omp_unset_lock"}};
inline constexpr Operation kOrdered{CallKind::kOpenMpOther, {"omp ordered"}};
inline constexpr Operation kTaskwait{CallKind::kOpenMpOther, {"omp taskwait"}};
inline constexpr Operation kTaskgroup{CallKind::kOpenMpOther, {"omp end taskgroup"}};

}  // namespace stallprof::sampler::omp
