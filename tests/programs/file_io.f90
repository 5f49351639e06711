! Formatted, unformatted, direct and stream I/O, with a unit that serves two files in turn.
program file_io
  implicit none
  real(8) :: field(5000)
  character(20) :: text
  integer :: i, n, fresh, status

  field = 1
  open (10, file='formatted.dat', status='replace')
  do i = 1, 3000
    write (text, '(i0)') i
    write (10, '(i8, f12.3, a)') i, i/3.0, label(i)
  end do
  rewind (10)
  do i = 1, 1000
    read (10, *) n
  end do
  close (10)

  open (10, file='unformatted.dat', form='unformatted', status='replace')
  do i = 1, 20
    write (10) field
  end do
  rewind (10)
  read (10) field
  close (10)

  open (newunit=fresh, file='stream.dat', access='stream', status='replace')
  write (fresh) field, field
  flush (fresh)
  read (fresh, pos=9) field
  open (12, file='direct.dat', access='direct', recl=800, status='replace')
  write (12, rec=3) field(1:100)
  open (13, file='missing.dat', status='old', iostat=status)
  write (21, *) 'opened by its first use, and written at exit'
  print *, fresh
contains
  function label(i)
    integer, intent(in) :: i
    character(6) :: label
    write (label, '(i6)') i
  end function
end program
