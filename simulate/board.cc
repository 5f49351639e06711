#include "simulate/board.h"

#include <unistd.h>

#include <climits>

namespace stallprof::simulate {

void Board::Send(char kind, const std::string& text) const {
  const std::string message = kind + text.substr(0, PIPE_BUF - 2) + '\0';
  [[maybe_unused]] const ssize_t sent = write(note_pipe, message.data(), message.size());
}

}  // namespace stallprof::simulate
