! Spends 0.2 s in an entry point, 0.1 s in its procedure's own part and 0.3 s between two tags, of
! which 0.1 s is in a callee. Then it writes 100 records of 80 bytes to unit 12.
module spinning
contains
  subroutine spin(seconds)
    real, intent(in) :: seconds
    real :: start, now
    real, volatile :: sink
    integer :: i
    call cpu_time(start)
    do
      do i = 1, 200000
        sink = sink + 1
      end do
      call cpu_time(now)
      if (now > start + seconds) exit
    end do
  end subroutine spin

  subroutine normalise()
    call spin(0.1)
  end subroutine normalise
end module spinning

subroutine set_up()
  use spinning
  call spin(0.1)
  return
  ENTRY iterate()
  call spin(0.2)
end subroutine set_up

program areas
  use spinning
  integer :: i
  call set_up()
  call iterate()
  ! stallprof: begin Integrals
  call spin(0.2)
  call normalise()
  ! stallprof: end Integrals
  open (12, file="table.txt")
  do i = 1, 100
    write (12, "(I79)") i
  end do
  close (12)
end program areas
