" The status, log and blame buffers of :AgentGit. Every rule stays within its line.
if exists('b:current_syntax')
  finish
endif

syntax sync maxlines=1
syntax match rouseGitHeader /^\u[a-z ]\+:/
syntax match rouseGitHeading /^\u\l\+ (\d\+)$/
syntax match rouseGitStatus /^[A-Z?]\{1,2}\ze /
syntax match rouseGitHash /^\%(\x\{7,}\|stash@{\d\+}\)/
syntax match rouseGitStep /^\l[a-z-]\+\ze\%( \|$\)/ nextgroup=rouseGitStepHash skipwhite
syntax match rouseGitStop /^stop\ze / nextgroup=rouseGitStepHash skipwhite
syntax match rouseGitDone /^done .*/
syntax match rouseGitStepHash /\x\{7,}\>/ contained
syntax match rouseGitUncommitted /^0\{8} .*/
syntax match rouseGitDate /\<\d\{4}-\d\d-\d\d\>/
syntax match rouseGitHunk /^@@.*/
syntax match rouseGitAdded /^+.*/
syntax match rouseGitRemoved /^-.*/
syntax match rouseGitContext /^ .*/

highlight default link rouseGitHeader Label
highlight default link rouseGitHeading Title
highlight default link rouseGitStatus Type
highlight default link rouseGitHash Identifier
highlight default link rouseGitStep Keyword
highlight default link rouseGitStop WarningMsg
highlight default link rouseGitDone Comment
highlight default link rouseGitStepHash rouseGitHash
highlight default link rouseGitUncommitted Comment
highlight default link rouseGitDate Comment
highlight default link rouseGitHunk Comment
highlight default link rouseGitAdded Added
highlight default link rouseGitRemoved Removed

let b:current_syntax = 'rouse-git'
