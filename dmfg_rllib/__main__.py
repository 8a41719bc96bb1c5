from dmfg_rllib.cli.main import main

main()
