// Which OpenMP runtimes of the process are followed: libgomp through hooks, and any that has the
// tools interface through that.
#pragma once

namespace stallprof::sampler {

// In gomp_hooks.cc. Called once, at start-up.
void BindGomp();

// `code` is any address in the runtime's code.
void NoteFollowedRuntime(const void* code);

// For each new thread: leaves a note if it is a worker of a runtime that is not followed.
void NoteUnseenRuntime(const void* routine);

}  // namespace stallprof::sampler
