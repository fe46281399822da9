from whyoff.cli.main import main

main(prog_name="whyoff")
