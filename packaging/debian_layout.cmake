# Puts the staged files where Debian expects them.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(CREATE_LINK LICENSE ${share}/doc/stallprof/copyright SYMBOLIC)
if(EXISTS ${share}/man)
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
  execute_process(COMMAND gzip -9nr ${share}/man COMMAND_ERROR_IS_FATAL ANY)
endif()
