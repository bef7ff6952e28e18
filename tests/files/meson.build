foreach name : ['old_files', 'transfer']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach
