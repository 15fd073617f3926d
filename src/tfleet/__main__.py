from tfleet.cli import main

main()
