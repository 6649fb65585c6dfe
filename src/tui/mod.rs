pub async fn open(_: crate::config::Folders, _: Option<String>) -> crate::problem::Result<()> {
    Ok(())
}
